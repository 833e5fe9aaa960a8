<!-- Synthetic: four V100s behind one PCI switch, with two NVLinks between each pair. -->
<system version="1">
  <cpu numaid="0" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="85">
    <pci busid="0000:10:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:11:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="70" rank="0" gdr="1">
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:13:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:14:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:12:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="70" rank="1" gdr="1">
          <nvlink target="0000:11:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:13:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:14:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:13:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="70" rank="2" gdr="1">
          <nvlink target="0000:11:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:14:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:14:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="70" rank="3" gdr="1">
          <nvlink target="0000:11:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:13:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:15:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_0" dev="0" speed="100000" port="1" guid="0x1" gdr="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
</system>
