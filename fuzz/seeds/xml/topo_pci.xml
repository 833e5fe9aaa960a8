<!-- DEVICE=GPU NCCL_P2P_LEVEL=PXB NCCL_NET_GDR_LEVEL=3 NCCL_NET_DISABLE_INTRA=0 -->
<system version="1"><cpu numaid="0" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">
<pci busid="0:1:0.0" class="0x060400" vendor="0x1000" device="0xc010" subsystem_vendor="0x1000" subsystem_device="0xa000">
<pci busid="0:2:0.0" class="0x060400" vendor="0x1000" device="0xc010" subsystem_vendor="0x1000" subsystem_device="0xa000"><pcilink target="0:6:0.0"/>
<pci busid="0:3:0.0" class="0x03"><gpu dev="0" sm="80" rank="0" gdr="1"/></pci></pci>
<pci busid="0:4:0.0" class="0x02"><nic><net dev="0" speed="200000" gdr="1"/><net dev="1" speed="200000" gdr="1"/></nic></pci>
</pci><pci busid="0:6:0.0" class="0x060400"><pci busid="0:7:0.0" class="0x03"><gpu dev="1" sm="80" rank="1" gdr="1"/></pci></pci>
</cpu></system>
